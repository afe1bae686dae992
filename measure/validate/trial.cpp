#include "measure/validate/trial.h"

#include <sys/resource.h>

#include <future>
#include <latch>

#include "measure/validate/cuda_device.h"
#include "measure/validate/find_ort.h"

namespace memplan {
namespace {

using SendReading = std::function<void(const Reading&)>;

int64_t peakResidentBytes() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * kKiB;
}

/// The child's side of a trial on ONNX Runtime.
class OrtTrialChild {
 public:
  explicit OrtTrialChild(const OrtTrialSetup& setup)
      : setup_(setup), inheritedBytes_(peakResidentBytes()), api_(setup.library) {
    if (setup.session.settings.cuda) {
      preloadCudaLibrariesBeside(setup.library);
      gpu_.emplace().holdBackBeyond(setup.budget);
    }
    bytesBeforeLoad_ = deviceBytes();
  }

  void run(const std::string& modelPath, const SendReading& send) {
    try {
      load(modelPath);
      send(reading());
      for (const std::vector<Feed>& feeds : setup_.runs) {
        runTogether(feeds);
        send(reading());
      }
    } catch (const OrtFailure& failure) {
      Reading last = reading();
      last.result = failure.isOutOfMemory() ? Reading::Result::OutOfMemory : Reading::Result::Error;
      last.error = MessageText(failure.summary());
      send(last);
    }
  }

 private:
  void load(const std::string& modelPath) {
    OrtSessionSetup session = setup_.session;
    session.modelPath = modelPath;
    session_.emplace(api_, std::move(session));
    if (!gpu_) uncountedWeightBytes_ = setup_.hostWeightBytes - session_->arenaBytes().value_or(0);
    session_->presize(setup_.regionBytes);
  }

  void runTogether(const std::vector<Feed>& feeds) {
    if (setup_.concurrency == 1) return session_->run(feeds);
    std::latch start(setup_.concurrency);
    std::vector<std::future<void>> runs(setup_.concurrency);
    for (std::future<void>& run : runs) {
      run = std::async(std::launch::async, [&] {
        start.arrive_and_wait();
        session_->run(feeds);
      });
    }
    for (std::future<void>& run : runs) run.get();
  }

  int64_t deviceBytes() const { return gpu_ ? gpu_->usedBytes() : peakResidentBytes() - inheritedBytes_; }

  Reading reading() const {
    const std::optional<int64_t> arena = session_ ? session_->arenaBytes() : std::nullopt;
    const int64_t device = deviceBytes();
    return {.allocatorBytes = arena ? *arena + uncountedWeightBytes_ : device - bytesBeforeLoad_,
            .deviceBytes = device,
            .availableBytes = gpu_ ? gpu_->availableBytes() : kInfinity};
  }

  const OrtTrialSetup& setup_;
  int64_t inheritedBytes_;
  OrtApi api_;
  std::optional<CudaDevice> gpu_;
  std::optional<OrtSession> session_;
  int64_t bytesBeforeLoad_ = 0;
  int64_t uncountedWeightBytes_ = 0;
};

}  // namespace

Trial collectReadings(size_t runCount, const std::function<void(const SendReading&)>& work,
                      const OnRunStart& onRunStart) {
  Trial trial;
  const std::optional<std::string> death = runInChild<Reading>(work, [&](const Reading& reading) {
    trial.readings.push_back(reading);
    const size_t next = trial.readings.size() - 1;
    if (reading.result == Reading::Result::Held && next < runCount) onRunStart(next);
  });
  if (death) {
    Reading last = trial.readings.empty() ? Reading() : trial.readings.back();
    last.result = Reading::Result::Crashed;
    last.error = MessageText("the process was " + *death);
    trial.readings.push_back(last);
  }
  return trial;
}

Trial runOrtTrial(const OrtTrialSetup& setup, const OnRunStart& onRunStart) {
  LoadableModel model(setup.session.modelPath, setup.externalFiles);
  const auto work = [&](const SendReading& send) { OrtTrialChild(setup).run(model.path(), send); };
  return collectReadings(setup.runs.size(), work, [&](size_t run) {
    model.discard();  // Early, so that an interrupted trial leaves nothing behind.
    onRunStart(run);
  });
}

}  // namespace memplan
