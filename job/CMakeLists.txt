memplan_folder_library(memplan_job memplan_core)
memplan_embed(memplan_job gpus.tsv)
