name: napari-subpixel
display_name: Subpixel
visibility: public
categories: ["Image Processing", "Registration", "IO", "Dataset"]
contributions:
  commands:
    - id: napari-subpixel.reconstruct
      title: Reconstruct a sharper image
      python_name: napari_subpixel.gui.reconstruct_dock:ReconstructDock
    - id: napari-subpixel.inspect
      title: Inspect a reconstruction
      python_name: napari_subpixel.gui.inspect_dock:InspectDock
    - id: napari-subpixel.read
      title: Open a stack with its axes and pixel size
      python_name: napari_subpixel.io.layers:get_reader
    - id: napari-subpixel.write
      title: Save as OME-TIFF with the pixel size
      python_name: napari_subpixel.io.layers:write_layer
    - id: napari-subpixel.cells
      title: Open the cells sample
      python_name: napari_subpixel.samples.layers:cells
    - id: napari-subpixel.chart
      title: Open the chart sample
      python_name: napari_subpixel.samples.layers:chart
    - id: napari-subpixel.hyperstack
      title: Open the hyperstack sample
      python_name: napari_subpixel.samples.layers:hyperstack
    - id: napari-subpixel.video
      title: Open the video sample
      python_name: napari_subpixel.samples.layers:video
    - id: napari-subpixel.raw
      title: Open the raw sample
      python_name: napari_subpixel.samples.layers:raw
    - id: napari-subpixel.beads
      title: Open the beads sample
      python_name: napari_subpixel.samples.layers:beads
  widgets:
    - command: napari-subpixel.reconstruct
      display_name: Reconstruct
    - command: napari-subpixel.inspect
      display_name: Inspect
      tabify: true
  menus:
    napari/layers/register:
      - command: napari-subpixel.reconstruct
  readers:
    - command: napari-subpixel.read
      filename_patterns: [
        "*.tif", "*.tiff", "*.btf", "*.tf8", "*.lsm", "*.stk", "*.gif", "*.zarr",
        "*.mp4", "*.m4v", "*.mov", "*.avi", "*.mkv", "*.webm", "*.mpg", "*.mpeg", "*.mts", "*.wmv", "*.ser",
        "*.dng", "*.cr2", "*.cr3", "*.nef", "*.nrw", "*.arw", "*.orf", "*.rw2", "*.pef", "*.raf", "*.srw",
        "*.fits", "*.fit", "*.fts",
      ]
      accepts_directories: true
  writers:
    - command: napari-subpixel.write
      display_name: OME-TIFF with pixel size
      layer_types: ["image"]
      # Not plain .tif, or this writer would take over every TIFF that napari saves.
      filename_extensions: [".ome.tif", ".ome.tiff"]
  sample_data:
    - key: cells
      display_name: Fluorescent cells
      command: napari-subpixel.cells
    - key: chart
      display_name: Text and test chart
      command: napari-subpixel.chart
    - key: hyperstack
      display_name: Hyperstack (time, z, channel)
      command: napari-subpixel.hyperstack
    - key: video
      display_name: Hand-held colour video
      command: napari-subpixel.video
    - key: raw
      display_name: Raw colour burst
      command: napari-subpixel.raw
    - key: beads
      display_name: Drifting beads with a flash
      command: napari-subpixel.beads
