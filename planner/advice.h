#pragma once

#include "planner/batch_decision.h"

namespace memplan {

struct Plan;

/// Another job, and what the judge says of it.
struct Advice {
  enum class Kind : uint8_t {
    Tuned,          ///< Under the runtime's recommended settings, which may be the plan's own.
    SmallerShapes,  ///< The largest that fit, where not even the least batch does.
    OtherCard,      ///< The smallest listed card that holds it, where it has no budget or does not fit that.
    Change,         ///< One of the runtime's alternatives that saves memory, the least memory first.
  };

  Kind kind = Kind::Change;
  Job job;  ///< At the plan's batch.
  std::string summary;
  std::shared_ptr<const Runtime> runtime;
  bool fits = false;
  std::optional<int64_t> maxBatch;
  int64_t liveBytes = 0;

  // Only for Kind::Tuned.
  Fit fit;  ///< In all the memory that it wants.
  int64_t maxBatchRegionBytes = 0;
};

class Adviser {
 public:
  /// `judge` is the job's own.
  Adviser(const ModelView& model, const Domain& accepted, const Job& job, Judge& judge);

  /// The work that needs no plan yet, and so can be done beside it on another thread.
  void prepare();
  std::vector<Advice> advise(const Plan& plan);
  /// Only that of Advice::Kind::Tuned, if the runtime has such settings.
  std::vector<Advice> adviseTuned(const Plan& plan);

 private:
  Advice judged(Advice::Kind kind, Judge& judge, const Job& job) const;
  std::optional<Advice> adviseSmallerShapes(const Plan& plan, Judge& judge, Job job) const;
  std::optional<Advice> adviseCard(const Plan& plan, const Job& job);
  std::vector<Advice> adviseChanges(const Plan& plan, const Job& job) const;

  const ModelView& model_;
  const Domain& accepted_;
  const Job& job_;
  Judge& judge_;
  std::optional<Judge> tunedJudge_;  ///< Empty where the job's own judge serves, or nothing can be tuned.
};

}  // namespace memplan
