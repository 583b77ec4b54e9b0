#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/os/process_attributes.h"

namespace ramify::spec {

std::string local_host_name();
std::string current_user_name();
// Returns "localhost" in place of a name that a host list could not hold.
std::string usable_host_name(const std::string& name);

using Environment = std::span<const std::string>;  // NAME=VALUE entries.

// The variable's value, which is empty if it is unset.
std::string value_in(Environment environment, std::string_view name);

// The environment, directory and process attributes with which a command was invoked.
struct InvocationContext {
  std::vector<std::string> environment;
  std::string directory;
  std::string executable;
  std::string host_name;
  os::ProcessAttributes attributes;

  static Result<InvocationContext> capture();
  // For a command that starts nothing, and so works even in a directory that has been deleted.
  static InvocationContext capture_without_directory();
};

}  // namespace ramify::spec
