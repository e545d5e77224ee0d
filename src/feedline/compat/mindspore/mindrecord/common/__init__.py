"""`mindspore.mindrecord.common`."""
