memplan_folder_library(memplan_core llvm::support fmt::fmt)
