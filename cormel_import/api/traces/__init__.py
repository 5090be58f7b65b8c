"""What the commands for trees do instead, if their input proves to be traces."""
