#include "launcher/farm/task_parser.h"

#include <algorithm>
#include <utility>

#include "base/size.h"
#include "base/text.h"

namespace ramify::farm {
namespace {

bool ends_in_unquoted_backslash(std::string_view text) {
  return (text.size() - (text.find_last_not_of('\\') + 1)) % 2 == 1;
}

// The line may also name the program that reads the file, such as 'ramify farm' itself.
bool names_shell(std::string_view interpreter) {
  return std::ranges::any_of(words(interpreter), [](auto word) { return word.ends_with("sh"); });
}

}  // namespace

Status TaskParser::feed(std::string_view block) {
  if (block.empty()) end_line(true);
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
    end_line(false);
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

void TaskParser::end_line(bool is_last) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (partial_.ends_with('\r')) partial_.pop_back();
  std::string_view text = partial_;
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  // Spaces at the end stay, since a backslash may quote one.
  text.remove_prefix(std::min(text.find_first_not_of(whitespace), text.size()));
  if (line_ == 1 && text.starts_with("#!") && names_shell(text.substr(2))) shell_ = text.substr(2);
  const bool is_task = !text.empty() && !text.starts_with('#');
  if (is_task && !is_last && ends_in_unquoted_backslash(text)) {
    partial_ += '\n';
    ++joined_lines_;
    return;
  }
  if (is_task) on_task_(line_, text);
  partial_.clear();
  line_ += 1 + std::exchange(joined_lines_, 0);
}

}  // namespace ramify::farm
