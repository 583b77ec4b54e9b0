#include "launcher/container/batch_script.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/environment.h"
#include "base/step_result.h"
#include "launcher/cache/sources.h"
#include "launcher/container/container.h"
#include "launcher/container/source.h"

namespace ramify::container {
namespace {

constexpr std::string_view options_variable = "RAMIFY_BATCH_CONTAINER";
constexpr std::string_view interpreter_variable = "RAMIFY_BATCH_INTERPRETER";

Result<Container> start_for_script(const proto::Container& options, const Path& script,
                                   const spec::InvocationContext& caller) {
  const auto settings =
      cache::Settings::parse(spec::value_in(caller.environment, cache::directory_variable),
                             spec::value_in(caller.environment, cache::limit_variable));
  const auto cache = settings.and_then(cache::Cache::open);
  if (!cache) return fail(cache.error());
  const Path image = options.image();
  Result<std::string> digest;
  if (std::error_code absent; !is_directory(image, absent)) {
    digest = cache::list_files(image).and_then(
        [&](const proto::FileList& list) { return cache::remembered_digest(image, list, *cache); });
  }
  if (!digest) return fail(digest.error());
  return start({.options = options,
                .image = image,
                .image_digest = *digest,
                .cache = *settings,
                .environment = caller.environment,
                .step_directory = script.parent_path(),
                .directories = {{caller.directory}}});
}

// As the kernel does, it takes all after the program for one argument.
Strings script_command(std::string_view interpreter, Words arguments) {
  interpreter = trim(interpreter).empty() ? "/bin/sh" : trim(interpreter);
  const std::string_view program = interpreter.substr(0, interpreter.find_first_of(whitespace));
  Strings command{std::string(program)};
  if (program != interpreter) command.emplace_back(trim(interpreter.substr(program.size())));
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

// It returns only if it fails.
Error execute_in(const Container& container, const Strings& command, Strings environment) {
  const std::string& directory = container.directories.front();
  set_variables(environment, container.variables);
  set_variables(environment, std::array{"PWD=" + directory});
  for (const std::string& added : container.added_paths) {
    const std::string value = spec::value_in(environment, variable_name(added));
    set_variables(environment, std::array{with_added_path(added, value)});
  }
  // The script inherits the lock that keeps the image, at a number that it is unlikely to use.
  constexpr int lowest_lock_descriptor = 100;
  if (container.image.entry)
    fcntl(container.image.entry->lock().get(), F_DUPFD, lowest_lock_descriptor);
  for (const Fd& file : container.namespaces.files) {
    if (setns(file.get(), 0) != 0) return {"cannot join the container: " + errno_text()};
  }
  if (chdir(directory.c_str()) != 0) {
    return {
        fmt::format("cannot enter the directory {} in the container: {}. Mount it, or choose "
                    "another with --container-workdir",
                    quote(directory), errno_text())};
  }
  execve(command.front().c_str(), const_cast<char* const*>(to_envp(command).data()),
         const_cast<char* const*>(to_envp(environment).data()));
  return {fmt::format("cannot run {} in the container: {}. Name an interpreter that the image has",
                      quote(command.front()), errno_text())};
}

}  // namespace

void redirect_script(std::string& text, const proto::Container& options,
                     std::vector<std::string>& environment) {
  const std::string first_line = text.substr(0, text.find('\n'));
  set_variables(
      environment,
      std::array{fmt::format("{}={}", options_variable, to_hex(options.SerializeAsString())),
                 fmt::format("{}={}", interpreter_variable, first_line.substr(2))});
  text.replace(0, first_line.size(), "#!/proc/self/exe batch-container");
}

int run_batch_script(Words arguments) {
  auto caller = spec::InvocationContext::capture();
  if (!caller) return print_error(caller.error());
  Strings& environment = caller->environment;
  proto::Container options;
  const std::string encoded = from_hex(spec::value_in(environment, options_variable)).value_or("");
  if (arguments.empty() || encoded.empty() || !deserialize(encoded, options))
    return print_error({"'ramify batch-container' is for Ramify's own use"});
  const Strings command =
      script_command(spec::value_in(environment, interpreter_variable), arguments);
  std::erase_if(environment, [](std::string_view entry) {
    return variable_name(entry) == options_variable || variable_name(entry) == interpreter_variable;
  });
  const auto held = locate(options, *caller);
  if (!held) return print_error(held.error());
  const auto container = start_for_script(options, arguments.front(), *caller);
  return print_error(container ? execute_in(*container, command, environment) : container.error());
}

}  // namespace ramify::container
