#include "launcher/farm/task_parser.h"

#include <algorithm>
#include <utility>

#include "base/size.h"
#include "base/text.h"

namespace ramify::farm {

Status TaskParser::feed(std::string_view block) {
  if (block.empty()) end_line();
  if (block.find('\0') != npos)
    return fail("{} is UTF-16 or not text at all. Save it as UTF-8", name_);
  std::string first_blocks;
  if (!separator_) {
    block = first_blocks = std::exchange(partial_, {}).append(block);
    choose_separator(block);
  }
  for (;;) {
    const std::size_t end = block.find(separator_);
    partial_ += block.substr(0, end);
    if (partial_.size() > max_command_size) {
      return fail("{}:{}: the line is over {}. Put the command into a script", name_, line_,
                  format_size(max_command_size));
    }
    if (end == npos) return {};
    end_line();
    block.remove_prefix(end + 1);
  }
}

// A command may hold a carriage return, so one ends a line only if it alone ends the first.
void TaskParser::choose_separator(std::string_view block) {
  const std::string_view ending = block.substr(std::min(block.find_first_of("\r\n"), block.size()));
  if (ending.starts_with('\n') || ending.starts_with("\r\n")) {
    separator_ = '\n';
  } else if (ending.size() > 1) {
    separator_ = '\r';
  }
}

void TaskParser::end_line() {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  std::string_view text = partial_;
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  if (text.ends_with('\r')) text.remove_suffix(1);
  // Spaces at the end stay, since a backslash may quote one.
  text.remove_prefix(std::min(text.find_first_not_of(whitespace), text.size()));
  if (!text.empty() && !text.starts_with('#')) on_task_(line_, text);
  partial_.clear();
  ++line_;
}

}  // namespace ramify::farm
