"""Other ways from images to joints, to compare with. Some of them train on true angles."""
