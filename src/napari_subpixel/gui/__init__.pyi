from .inspect_dock import InspectDock as InspectDock
from .launch import open_viewer as open_viewer
from .launch import view as view
from .pending_run import reconstruct_layer as reconstruct_layer
from .reconstruct_dock import ReconstructDock as ReconstructDock
