"""What a format implements, and the parts that formats share."""
