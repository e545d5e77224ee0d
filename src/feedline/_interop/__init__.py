"""Handing rows over to other libraries. Each module imports its library, so is itself imported only when used."""
