memplan_folder_library(memplan_planner memplan_core memplan_cost_models PRIVATE z3::z3)
