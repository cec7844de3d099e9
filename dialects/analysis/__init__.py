"""Questions about programs. Nothing here changes what a program computes."""
