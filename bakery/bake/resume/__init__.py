"""`build --resume`: what a kept builder has done, and where its bake goes on. `bake/ami` does the work."""
