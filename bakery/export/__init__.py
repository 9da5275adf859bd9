"""An image in the forms that launchers and platforms take."""
