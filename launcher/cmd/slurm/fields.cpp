#include "launcher/cmd/slurm/fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>

#include "base/text.h"

namespace ramify::cmd::slurm {
namespace {

constexpr std::uint32_t max_column_width = 4096;

constexpr auto squeue_fields = std::to_array<Field>({
    {'i', "JobArrayID", "JOBID", "label"},
    {'A', "JobID", "JOBID", "id"},
    {'F', "ArrayJobID", "ARRAY_JOB_ID", "array"},
    {'K', "ArrayTaskID", "ARRAY_TASK_ID", "task"},
    {'j', "Name", "NAME", "name"},
    {'P', "Partition", "PARTITION", "partition"},
    {'u', "UserName", "USER", "user"},
    {'U', "UserID", "UID", "uid"},
    {'g', "GroupName", "GROUP", "group"},
    {'G', "GroupID", "GROUP_ID", "gid"},
    {'a', "Account", "ACCOUNT", "account"},
    {'q', "QOS", "QOS", "qos"},
    {'k', "Comment", "COMMENT", "comment"},
    {'t', "StateCompact", "ST", "short_state"},
    {'T', "State", "STATE", "state"},
    {'r', "Reason", "REASON", "reason"},
    {'R', "ReasonList", "NODELIST(REASON)", "nodes_or_reason"},
    {'N', "NodeList", "NODELIST", "nodes"},
    {'Y', "SchedNodes", "SCHEDNODES", "nothing"},
    {'n', "ReqNodes", "REQ_NODES", "required"},
    {'x', "ExcNodes", "EXC_NODES", "excluded"},
    {'B', "BatchHost", "EXEC_HOST", "first_node"},
    {'D', "NumNodes", "NODES", "node_count"},
    {'C', "NumCPUs", "CPUS", "cpus"},
    {' ', "NumTasks", "TASKS", "tasks"},
    {'c', "MinCpus", "MIN_CPUS", "min_cpus"},
    {' ', "cpus-per-task", "CPUS_PER_TASK", "cpus_per_task"},
    {'m', "MinMemory", "MIN_MEMORY", "memory"},
    {'b', "tres-per-node gres", "TRES_PER_NODE", "gres"},
    {'f', "Feature", "FEATURES", "features"},
    {'v', "Reservation", "RESERVATION", "reservation"},
    {'E', "Dependency", "DEPENDENCY", "dependency"},
    {'Q', "PriorityLong", "PRIORITY", "priority"},
    {'p', "Priority", "PRIORITY", "priority"},
    {'y', "Nice", "NICE", "nice"},
    {'W', "Licenses", "LICENSES", "nothing"},
    {'w', "WCKey", "WCKEY", "nothing"},
    {'M', "TimeUsed", "TIME", "used"},
    {'l', "TimeLimit", "TIME_LIMIT", "limit"},
    {'L', "TimeLeft", "TIME_LEFT", "left"},
    {'V', "SubmitTime", "SUBMIT_TIME", "submitted"},
    {'S', "StartTime", "START_TIME", "start"},
    {'e', "EndTime", "END_TIME", "end"},
    {'o', "Command", "COMMAND", "command"},
    {'Z', "WorkDir", "WORK_DIR", "directory"},
    {' ', "StdOut", "STDOUT", "output"},
    {' ', "StdErr", "STDERR", "errors"},
    {' ', "exit_code", "EXIT_CODE", "exit_code"},
    {' ', "RestartCnt", "RESTART_COUNT", "restarts"},
    {' ', "Requeue", "REQUEUE", "may_requeue"},
    {' ', "HetJobID PackJobID", "HET_JOB_ID", "het_job"},
    {' ', "HetJobOffset PackJobOffset", "HET_JOB_OFFSET", "het_offset"},
    {' ', "HetJobIDSet PackJobIDSet", "HET_JOB_ID_SET", "het_ids"},
    {' ', "tres-alloc tres", "TRES_ALLOC", "resources"},
});

constexpr auto sinfo_fields = std::to_array<Field>({
    {'P', "Partition", "PARTITION", "starred_partition"},
    {'R', "PartitionName", "PARTITION", "partition"},
    {'a', "Available", "AVAIL", "availability"},
    {'l', "Time", "TIMELIMIT", "limit"},
    {'L', "DefaultTime", "DEFAULTTIME", "default_time"},
    {'s', "Size", "JOB_SIZE", "job_size"},
    {'D', "Nodes", "NODES", "node_count"},
    {'F', "NodeAIOT", "NODES(A/I/O/T)", "node_states"},
    {'A', "NodeAI", "NODES(A/I)", "nodes_in_use"},
    {'N', "NodeList", "NODELIST", "nodes"},
    {'n', "NodeHost", "HOSTNAMES", "host"},
    {'o', "NodeAddr", "NODE_ADDR", "address"},
    {'t', "StateCompact", "STATE", "short_state"},
    {'T', "StateLong", "STATE", "state"},
    {'E', "Reason", "REASON", "reason"},
    {'c', "CPUs", "CPUS", "cpus"},
    {'C', "CPUsState", "CPUS(A/I/O/T)", "cpu_states"},
    {'X', "Sockets", "SOCKETS", "sockets"},
    {'Y', "Cores", "CORES", "cores"},
    {'Z', "Threads", "THREADS", "threads"},
    {'z', "SocketCoreThread", "S:C:T", "shape"},
    {'m', "Memory", "MEMORY", "memory"},
    {' ', "AllocMem", "ALLOCMEM", "used_memory"},
    {'e', "FreeMem", "FREE_MEM", "unknown"},
    {'O', "CPUsLoad", "CPU_LOAD", "unknown"},
    {'d', "Disk", "TMP_DISK", "disk"},
    {'w', "Weight", "WEIGHT", "weight"},
    {'f', "Features", "AVAIL_FEATURES", "features"},
    {'b', "features_act", "ACTIVE_FEATURES", "features"},
    {'G', "Gres", "GRES", "gres"},
    {'h', "OverSubscribe", "OVERSUBS", "sharing"},
    {'r', "Root", "ROOT", "root_only"},
    {'g', "Groups", "GROUPS", "groups"},
    {'u', "User", "USER", "unrecorded"},
    {'H', "TimeStamp", "TIMESTAMP", "unrecorded"},
});

Result<Field> field_by_letter(char letter, std::string_view command) {
  const auto fields = fields_of(command);
  const auto found = std::ranges::find(fields, letter, &Field::letter);
  if (found != fields.end() && letter != ' ') return *found;
  return fail("there is no field %{}. 'man ramify-squeue' lists them", letter);
}

// A field with no heading of its own takes the name as its heading.
Result<Field> field_by_name(std::string_view name, std::string_view command) {
  std::vector<std::string_view> names;
  for (const Field& field : fields_of(command)) {
    for (const std::string_view each : words(field.names)) {
      if (lowercase(each) == lowercase(name))
        return Field{field.letter, each, field.heading.empty() ? each : field.heading,
                     field.value_key, field.width};
      names.push_back(each);
    }
  }
  return fail("there is no field {}. The nearest is {}", quote(name),
              suggest_spelling(name, names).value_or(""));
}

std::uint32_t width_in(std::string_view figures) {
  return std::min(parse_number<std::uint32_t>(figures).value_or(0), max_column_width);
}

std::string value_in(const FieldValues& row, const Field& field) {
  return row.contains(field.value_key) ? row.at(field.value_key) : "";
}

std::string cell(const Column& column, std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  if (column.width == 0) return text + column.suffix;
  text.resize(std::min<std::size_t>(text.size(), column.width));
  const std::string padding(column.width - text.size(), ' ');
  return (column.is_right_aligned ? padding + text : text + padding) + column.suffix;
}

}  // namespace

std::span<const Field> fields_of(std::string_view command) {
  if (command == "squeue") return squeue_fields;
  return sinfo_fields;
}

Result<Columns> parse_format(std::string_view text, std::string_view command) {
  Columns columns(1);
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%' || text.substr(i).starts_with("%%")) {
      columns.back().suffix += text[i] == '%' ? text[++i] : text[i];
      continue;
    }
    const std::size_t letter = text.find_first_not_of(".#-0123456789", i + 1);
    if (letter == npos) return fail("{} ends within a field", quote(text));
    const auto field = field_by_letter(text[letter], command);
    if (!field) return fail(field.error());
    const std::string_view size = text.substr(i + 1, letter - i - 1);
    const std::size_t figures = std::min(size.find_first_of(digits), size.size());
    columns.push_back({*field, width_in(size.substr(figures)), size.starts_with('.')});
    i = letter;
  }
  return columns;
}

Result<Columns> parse_field_list(std::string_view text, std::string_view command) {
  constexpr std::uint32_t default_width = 20;
  const bool is_sacct = command == "sacct";
  Columns columns;
  for (const std::string_view item : words(text, ",")) {
    const std::size_t mark = item.find(is_sacct ? '%' : ':');
    const auto field = field_by_name(trim(item.substr(0, mark)), command);
    if (!field) return fail(field.error());
    Column& column = columns.emplace_back(Column{*field, is_sacct ? field->width : default_width,
                                                 is_sacct && field->heading != "JobID"});
    if (mark == npos) continue;
    std::string_view size = item.substr(mark + 1);
    column.is_right_aligned = is_sacct ? !size.starts_with('-') : size.starts_with('.');
    size.remove_prefix(size.starts_with('-') || size.starts_with('.') ? 1 : 0);
    const std::size_t end = std::min(size.find_first_not_of(digits), size.size());
    column.width = width_in(size.substr(0, end));
    column.suffix = size.substr(end);
  }
  return columns;
}

std::string draw_rows(const Columns& columns, std::span<const FieldValues> rows,
                      bool with_heading) {
  std::string text;
  const auto draw = [&](const auto& text_of) {
    for (const Column& column : columns)
      text += cell(column, column.field ? text_of(*column.field) : "");
    text += '\n';
  };
  if (with_heading) draw([](const Field& field) { return std::string(field.heading); });
  for (const FieldValues& row : rows)
    draw([&](const Field& field) { return value_in(row, field); });
  return text;
}

Status sort_rows(std::vector<FieldValues>& rows, std::string_view keys, std::string_view command) {
  auto list = words(keys, ",");
  std::ranges::reverse(list);
  for (const std::string_view key : list) {
    const auto field = field_by_letter(key.back(), command);
    if (!field) return fail(field.error());
    const auto order_of = [&](const FieldValues& row) {
      const std::string value = value_in(row, *field);
      return std::pair(std::strtoll(value.c_str(), nullptr, 10), value);
    };
    key.starts_with('-') ? std::ranges::stable_sort(rows, std::greater(), order_of)
                         : std::ranges::stable_sort(rows, std::less(), order_of);
  }
  return {};
}

}  // namespace ramify::cmd::slurm
