memplan_folder_library(memplan_job memplan_core PRIVATE nlohmann_json::nlohmann_json)
memplan_embed(memplan_job gpus.tsv)
