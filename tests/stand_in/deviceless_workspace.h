// Real cuDNN's workspace, from a process of its own: bench/workspace/answer.py.
#pragma once

#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cinttypes>
#include <mutex>
#include <string>

#include "convolution.h"
#include "device.h"

namespace stand_in {

/// A socket to the command's input and output. The command must find the real libraries, and not these.
inline int startAnswering(const char* command) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) giveUp("no socket for STAND_IN_CUDNN");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO}) posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  const char* words[] = {"env", "-uLD_PRELOAD", "-uLD_LIBRARY_PATH", "-uPYTHONPATH", "sh", "-c", command, nullptr};
  pid_t child = 0;
  if (posix_spawnp(&child, words[0], &actions, nullptr, const_cast<char**>(words), environ) != 0)
    giveUp("cannot start STAND_IN_CUDNN");
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  return ends[0];
}

/// One line of JSON.
inline std::string questionOf(const Convolution& call) {
  std::string text = "{";
  const auto add = [&](const std::string& key, const Sizes& values) {
    text += (text.size() > 1 ? ",\"" : "\"") + key + "\":";
    for (size_t i = 0; i < values.size(); ++i) text += (i == 0 ? "[" : ",") + std::to_string(values[i]);
    text += "]";
  };
  add("call", {capability(), call.type, call.pass, call.asksHeuristicB, call.channelsLast, call.padsUnevenly});
  add("input", call.input);
  add("filter", call.filter);
  add("output", call.output);
  add("strides", call.strides);
  add("dilations", call.dilations);
  return text + "}\n";
}

inline Workspace devicelessWorkspace(const char* command, const Convolution& call) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  static FILE* const kAnswers = fdopen(startAnswering(command), "r");
  const std::string question = questionOf(call);
  Workspace answer;
  if (send(fileno(kAnswers), question.data(), question.size(), MSG_NOSIGNAL) != std::ssize(question) ||
      std::fscanf(kAnswers, "%" SCNd64 " %" SCNd64, &answer.usual, &answer.withoutTf32) != 2)
    giveUp("STAND_IN_CUDNN gave no answer");
  return answer;
}

}  // namespace stand_in
