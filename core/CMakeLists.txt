memplan_folder_library(memplan_core llvm::support fmt::fmt PRIVATE ZLIB::ZLIB rapidjson::headers)
