name: napari-subpixel
display_name: Subpixel
contributions: {}
