from .inspect_dock import InspectDock as InspectDock
from .pending_run import reconstruct_layer as reconstruct_layer
from .reconstruct_dock import ReconstructDock as ReconstructDock
from .reconstruct_dock import open_viewer as open_viewer
from .reconstruct_dock import view as view
