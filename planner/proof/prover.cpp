#include "planner/proof/prover.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <queue>
#include <set>

#include "core/error.h"
#include "core/shape_set.h"

namespace memplan {
namespace {

std::vector<Expr> sizesAndConstraints(const ProgramSizer& sizer, const Domain& domain) {
  std::vector<Expr> roots = sizer.distinctSizes();
  llvm::append_range(roots, domain.constraints);
  return roots;
}

}  // namespace

class PeakProver::Search {
 public:
  Search(PeakProver& prover, const Domain& domain) : prover_(prover), shapes_(domain), steps_(prover.steps_) {}

  std::optional<PeakProof> run(size_t mostBoxes) {
    const Box whole = shapes_.domain().box();
    size_t tries = limits::kProofBoxes;
    const auto first = shapes_.findIn(whole, tries);
    if (!first && tries == 0) throw Undecided("no shape was found that meets every constraint; narrow the ranges");
    if (!first) return std::nullopt;
    proof_.witness = *first;
    tryShape(*first);
    const std::vector<int64_t> totals = steps_.totals(prover_.boundsOver(whole));
    steps_ = steps_.filter([&](size_t step) { return totals[step] > proof_.witnessBytes; });
    open_.push(judge(whole));
    while (open_.top().bound > proof_.witnessBytes && open_.size() < mostBoxes && work_ < kMostWork) {
      const OpenBox worst = open_.top();
      const auto halves = bestHalves(worst);
      if (!halves) break;
      open_.pop();
      for (const OpenBox& half : {halves->first, halves->second}) {
        open_.push(half);
        if (half.bound > proof_.witnessBytes) tryShapesIn(half.box);
      }
    }
    proof_.bytes = std::max(open_.top().bound, proof_.witnessBytes);
    for (; !open_.empty(); open_.pop()) proof_.boxes.push_back(open_.top().box);
    return std::move(proof_);
  }

 private:
  /// In terms evaluated; a few seconds.
  static constexpr size_t kMostWork = 150'000'000;

  struct OpenBox {
    int64_t bound;  ///< 0 where a constraint rules the box out.
    Box box;

    bool operator<(const OpenBox& other) const { return bound < other.bound; }
  };

  OpenBox judge(Box box) {
    const std::vector<int64_t> bounds = prover_.boundsOver(box);
    work_ += 4 * bounds.size() + steps_.steps().size();
    return {prover_.excludes(bounds) ? 0 : steps_.peak(bounds), std::move(box)};
  }

  void tryShape(const Point& point) {
    std::vector<int64_t> sizes = prover_.sizes_.at(point);
    for (int64_t& size : sizes) size = std::max<int64_t>(size, 0);
    if (const int64_t live = steps_.peak(sizes); live > proof_.witnessBytes) {
      proof_.witnessBytes = live;
      proof_.witness = point;
    }
  }

  void tryShapesIn(const Box& box) {
    size_t tries = 8;
    if (const auto point = shapes_.findIn(box, tries)) tryShape(*point);
  }

  /// The split that leaves the least to rule out. Empty for a single shape.
  std::optional<std::pair<OpenBox, OpenBox>> bestHalves(const OpenBox& parent) {
    std::optional<std::pair<OpenBox, OpenBox>> best;
    std::pair<double, int64_t> bestScore;
    for (size_t dimension = 0; dimension < parent.box.size(); ++dimension) {
      if (parent.box[dimension].isPoint()) continue;
      auto [lower, upper] = shapes_.halve(parent.box, dimension);
      std::pair halves = {judge(std::move(lower)), judge(std::move(upper))};
      const auto excess = [&](const OpenBox& half) {
        return static_cast<double>(std::max<int64_t>(half.bound - proof_.witnessBytes, 0));
      };
      const std::pair score = {excess(halves.first) + excess(halves.second), parent.box[dimension].count()};
      if (best && score >= bestScore) continue;
      best = std::move(halves);
      bestScore = score;
    }
    return best;
  }

  PeakProver& prover_;
  ShapeSet shapes_;
  StepSums steps_;  ///< Once there is a witness, only the steps that could exceed it.
  PeakProof proof_;
  std::priority_queue<OpenBox> open_;
  size_t work_ = 0;
};

PeakProver::PeakProver(const AllocationProgram& program, const ProgramSizer& sizer, const Domain& domain)
    : sizer_(sizer),
      sizes_(sizer.distinctSizes()),
      steps_(program, sizer),
      bounds_(sizesAndConstraints(sizer, domain)),
      factorEnds_(bounds_.factors(), solver_) {}

bool PeakProver::excludes(llvm::ArrayRef<int64_t> bounds) const {
  return llvm::is_contained(bounds.drop_front(sizer_.distinctSizes().size()), 0);
}

std::optional<PeakProof> PeakProver::prove(const Domain& domain, size_t mostBoxes) {
  return Search(*this, domain).run(mostBoxes);
}

size_t PeakProver::confirm(const PeakProof& proof) {
  constexpr size_t kMostLemmas = 8;
  constexpr unsigned kStepsEach = 200'000;
  std::set<std::string> asked;
  size_t confirmed = 0;
  for (const Box& box : proof.boxes) {
    for (size_t dimension = 0; dimension < box.size(); ++dimension) {
      if (asked.size() == kMostLemmas) return confirmed;
      const auto lemma = factorEnds_.lemma(box, dimension);
      if (!lemma || !asked.insert(lemma->refutation).second) continue;
      const auto answer = solver_.check({fmt::format("d{}", dimension)}, lemma->refutation, kStepsEach).kind;
      if (answer == SolverAnswer::Kind::Possible) throw std::logic_error("the solver refutes the bound of a size");
      confirmed += answer == SolverAnswer::Kind::Impossible ? 1 : 0;
    }
  }
  return confirmed;
}

}  // namespace memplan
