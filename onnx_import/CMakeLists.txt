memplan_folder_library(memplan_onnx_import memplan_core PRIVATE onnx::proto)
