"""What the writers of Paddle's two formats share."""
