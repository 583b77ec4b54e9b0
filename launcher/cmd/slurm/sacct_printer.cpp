#include "launcher/cmd/slurm/sacct_printer.h"

#include <algorithm>
#include <utility>

#include "base/size.h"
#include "launcher/cmd/parser.h"
#include "launcher/cmd/slurm/sacct_json.h"

namespace ramify::cmd::slurm {

SacctPrinter::SacctPrinter(const AccountingQuery& query, const AccountingFilter& filter,
                           TableFields<SacctLine> columns, std::optional<char> memory_unit)
    : query_(query), filter_(filter), columns_(std::move(columns)), memory_unit_(memory_unit) {
  if (is_json_) {
    const std::string frame = format_json(with_meta({{"jobs", Json::array()}}, "sacct"));
    const std::size_t end_of_list = frame.find(']');
    text_ = frame.substr(0, end_of_list);
    closing_ = frame.substr(end_of_list) + '\n';
  } else if (!shows_scripts_) {
    text_ = draw_table(columns_, {}, style_);
    style_.has_heading = false;
  }
}

int SacctPrinter::add(std::vector<AccountedJob> jobs) {
  for (AccountedJob& job : jobs) {
    const std::uint32_t count = job.indexes.empty() ? client::task_count(job.job()) : 1;
    if (count == 1) append(job);
    for (std::uint32_t offset = 0; count > 1 && offset < count; ++offset) {
      AccountedJob task = job;
      *task.entry.mutable_job() = client::tasks_of(job.job(), offset);
      task.record.id = client::label_of(task.job());
      task.record.raw_id = std::to_string(task.job().id());
      append(task);
      if (const int status = text_.size() > mebibyte ? flush() : 0) return status;
    }
  }
  return flush();
}

int SacctPrinter::finish() {
  if (is_json_) text_ += fmt::format("{}{}", has_jobs_ ? "\n  " : "", closing_);
  return flush();
}

void SacctPrinter::append(AccountedJob& job) {
  if (shows_scripts_) {
    append_script(job);
  } else if (is_json_) {
    append_json(job);
  } else {
    append_lines(job);
  }
  has_jobs_ = true;
}

void SacctPrinter::append_script(const AccountedJob& job) {
  if (style_.has_heading) text_ += fmt::format("Batch Script for {}\n{:-<80}\n", job.record.id, "");
  proto::RpcRequest request;
  request.set_script_of(job.record.raw_id);
  const auto response = query_.call(std::move(request));
  text_ += response && !response->script().empty() ? response->script() : "NONE\n";
}

void SacctPrinter::append_json(AccountedJob& job) {
  std::erase_if(job.steps, [&](const AccountingRecord& step) {
    return !shows_steps_ || !filter_.admits_line(job, step);
  });
  if (has_jobs_) text_ += ',';
  const std::string json = format_json(accounting_json_of(job));
  for (const std::string_view line : split(json, '\n')) text_.append("\n    ").append(line);
}

void SacctPrinter::append_lines(const AccountedJob& job) {
  std::vector<SacctLine> lines;
  const auto add_line = [&](const AccountingRecord& record) {
    if (!shows_steps_ || filter_.admits_line(job, record))
      lines.push_back({job, record, memory_unit_, expands_patterns_, shows_bytes_});
  };
  add_line(job.record);
  if (shows_steps_) std::ranges::for_each(job.steps, add_line);
  text_ += draw_table(columns_, lines, style_);
}

int SacctPrinter::flush() { return print(std::exchange(text_, {})); }

}  // namespace ramify::cmd::slurm
