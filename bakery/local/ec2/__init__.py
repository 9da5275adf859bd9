"""EC2 on the local cloud. It owns its resources, because moto keeps none and invents addresses."""
