#pragma once

// Environments as lists of NAME=VALUE entries.

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ramify {

inline std::vector<std::string> current_environment() {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry; ++entry) entries.emplace_back(*entry);
  return entries;
}

inline std::string_view variable_name(std::string_view entry) {
  return entry.substr(0, entry.find('='));
}

template <class Entries>
std::optional<std::string_view> find_variable(const Entries& environment, std::string_view name) {
  for (const std::string_view entry : environment) {
    if (variable_name(entry) == name && entry.size() > name.size())
      return entry.substr(name.size() + 1);
  }
  return std::nullopt;
}

template <class Entries>
std::string_view search_path_of(const Entries& environment) {
  return find_variable(environment, "PATH").value_or("/bin:/usr/bin");
}

// Each of `changes` replaces any entry of its name.
template <class Entries>
void set_variables(Entries& environment, std::span<const std::string> changes) {
  const auto is_changed = [&](std::string_view entry) {
    return find_variable(changes, variable_name(entry)).has_value();
  };
  environment.erase(std::remove_if(environment.begin(), environment.end(), is_changed),
                    environment.end());
  for (const std::string& entry : changes) {
    if constexpr (requires { environment.Add(); }) {
      *environment.Add() = entry;
    } else {
      environment.push_back(entry);
    }
  }
}

// A null-terminated array for exec, which points into `environment`.
inline std::vector<const char*> to_envp(const std::vector<std::string>& environment) {
  std::vector<const char*> pointers(environment.size() + 1);
  std::ranges::transform(environment, pointers.begin(), &std::string::c_str);
  return pointers;
}

// One of this process's variables, or `fallback` if it is unset or empty.
inline std::string getenv_or(const char* name, std::string_view fallback = "") {
  const char* const value = std::getenv(name);
  return std::string(value && *value ? value : fallback);
}

}  // namespace ramify
