#include "launcher/spec/invocation_context.h"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <memory>

#include "base/environment.h"
#include "base/host_list.h"
#include "base/os/executable.h"

namespace ramify::spec {

std::string local_host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

// The environment comes first, since looking it up may mean asking a server.
std::string current_user_name() {
  if (const char* name = std::getenv("USER"); name && *name) return name;
  const passwd* account = getpwuid(getuid());
  return account ? account->pw_name : std::to_string(getuid());
}

std::string usable_host_name(const std::string& name) {
  return expand_hosts(name) == std::vector{name} ? name : "localhost";
}

std::string value_in(Environment environment, std::string_view name) {
  return std::string(find_variable(environment, name).value_or(""));
}

InvocationContext InvocationContext::capture_without_directory() {
  return {.environment = current_environment(),
          .executable = os::own_executable(),
          .host_name = local_host_name(),
          .attributes = os::ProcessAttributes::capture()};
}

Result<InvocationContext> InvocationContext::capture() {
  InvocationContext context = capture_without_directory();
  // This keeps the symbolic links in $PWD, through which other hosts may know the directory.
  const std::unique_ptr<char, decltype(&std::free)> directory(get_current_dir_name(), std::free);
  if (!directory) {
    return fail("cannot tell the current directory: {}. Change to one that exists", errno_text());
  }
  context.directory = directory.get();
  return context;
}

}  // namespace ramify::spec
