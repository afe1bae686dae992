#include "planner/solver/solver.h"

#include <llvm/ADT/ScopeExit.h>
#include <z3.h>

#include "core/limits.h"

namespace memplan {
namespace {

Z3_context startContext() {
  Z3_config config = Z3_mk_config();
  Z3_context context = Z3_mk_context(config);
  Z3_del_config(config);
  Z3_set_error_handler(context, nullptr);
  return context;
}

void setLimits(Z3_context context, Z3_solver solver, unsigned steps) {
  Z3_params params = Z3_mk_params(context);
  Z3_params_inc_ref(context, params);
  Z3_params_set_uint(context, params, Z3_mk_string_symbol(context, "rlimit"), steps);
  Z3_params_set_uint(context, params, Z3_mk_string_symbol(context, "timeout"), limits::kSolverMilliseconds);
  Z3_solver_set_params(context, solver, params);
  Z3_params_dec_ref(context, params);
}

/// The count runs on over all solvers of a context.
uint64_t stepsOfContext(Z3_context context, Z3_solver solver) {
  Z3_stats statistics = Z3_solver_get_statistics(context, solver);
  Z3_stats_inc_ref(context, statistics);
  const auto release = llvm::make_scope_exit([&] { Z3_stats_dec_ref(context, statistics); });
  for (unsigned i = 0; i < Z3_stats_size(context, statistics); ++i) {
    if (std::string_view(Z3_stats_get_key(context, statistics, i)) != "rlimit count") continue;
    return Z3_stats_is_uint(context, statistics, i)
               ? Z3_stats_get_uint_value(context, statistics, i)
               : static_cast<uint64_t>(Z3_stats_get_double_value(context, statistics, i));
  }
  return 0;
}

SolverAnswer readModel(Z3_context context, Z3_solver solver, const std::vector<std::string>& variables) {
  Z3_model model = Z3_solver_get_model(context, solver);
  Z3_model_inc_ref(context, model);
  const auto release = llvm::make_scope_exit([&] { Z3_model_dec_ref(context, model); });
  SolverAnswer answer{SolverAnswer::Kind::Possible};
  for (const std::string& name : variables) {
    Z3_ast variable = Z3_mk_const(context, Z3_mk_string_symbol(context, name.c_str()), Z3_mk_int_sort(context));
    Z3_ast value = nullptr;
    if (!Z3_model_eval(context, model, variable, true, &value) ||
        !Z3_get_numeral_int64(context, value, &answer.values.emplace_back())) {
      return {};
    }
  }
  return answer;
}

}  // namespace

Solver::~Solver() {
  if (context_ != nullptr) Z3_del_context(context_);
}

SolverAnswer Solver::check(const std::vector<std::string>& variables, const std::string& assertion, unsigned steps) {
  if (context_ == nullptr) context_ = startContext();
  ++questions_;
  std::string script;
  for (const std::string& name : variables) script += "(declare-const " + name + " Int)";
  script += "(assert " + assertion + ")";
  Z3_solver solver = Z3_mk_simple_solver(context_);
  Z3_solver_inc_ref(context_, solver);
  const auto release = llvm::make_scope_exit([&] { Z3_solver_dec_ref(context_, solver); });
  setLimits(context_, solver, steps);
  Z3_solver_from_string(context_, solver, script.c_str());
  if (Z3_get_error_code(context_) != Z3_OK) return {};
  const Z3_lbool result = Z3_solver_check(context_, solver);
  if (Z3_get_error_code(context_) != Z3_OK) return {};
  steps_ = stepsOfContext(context_, solver);
  if (result == Z3_L_UNDEF) return {};
  return result == Z3_L_FALSE ? SolverAnswer{SolverAnswer::Kind::Impossible} : readModel(context_, solver, variables);
}

}  // namespace memplan
