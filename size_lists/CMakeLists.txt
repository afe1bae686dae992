memplan_folder_library(memplan_size_lists memplan_core PRIVATE ZLIB::ZLIB rapidjson::reader)
