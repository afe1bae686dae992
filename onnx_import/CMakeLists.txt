memplan_folder_library(memplan_onnx_import memplan_job PRIVATE onnx::proto)
