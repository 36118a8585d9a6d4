"""What policies, value functions and encoders are built on."""
