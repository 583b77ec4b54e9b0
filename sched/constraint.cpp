#include "sched/constraint.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <span>

#include "base/host_list.h"
#include "base/ids.h"
#include "base/text.h"

namespace ramify::sched {
namespace {

bool is_in_feature(char c) {
  return static_cast<unsigned char>(c) > ' ' && std::string_view("&|,()[]*!\x7f").find(c) == npos;
}

struct SyntaxError {
  std::size_t at;
  std::string what;
  std::optional<std::string> meant;  // The whole text, corrected.
};

// An operand, before its context has decided what it may be.
struct Operand {
  Term term;
  std::size_t operator_at = 0;  // Where the operator before it stands.
  std::size_t begin = 0;
  std::size_t star = 0;  // Where its count begins, or would.
  std::size_t end = 0;
  std::uint32_t count = 0;
  bool is_bracket = false;

  bool is_plain() const { return count == 0 && !is_bracket; }
  bool after_or() const { return term.after_or; }
};

// A recursive descent parser, which throws a SyntaxError.
class ConstraintParser {
 public:
  explicit ConstraintParser(std::string_view text) : text_(text) {}

  Constraint parse() && {
    if (trim(text_).empty()) return {};
    const std::vector<Operand> items = sequence(0);
    if (!at_end()) {
      throw SyntaxError{at_, fmt::format("this '{}' closes nothing", text_[at_]),
                        replaced(at_, at_ + 1, "")};
    }

    // Everything up to the operand after the last '|' is one term, since operators bind left to
    // right.
    std::span<const Operand> rest(items);
    const auto last_or = std::ranges::find_if(rest.rbegin(), rest.rend(), &Operand::after_or);
    if (const auto head = rest.first(rest.rend() - last_or); !head.empty()) {
      if (!std::ranges::all_of(head, &Operand::is_plain)) {
        throw SyntaxError{last_or->operator_at,
                          "'|' cannot join counts or brackets. Write (a|b)*2 or [a|b]"};
      }
      constraint_.every.push_back(join(head, head.front().begin, head.back().end));
      rest = rest.subspan(head.size());
    }
    for (const Operand& item : rest) {
      if (item.count > 0) add_count(item);
      if (item.is_plain()) constraint_.every.push_back(item.term);
    }
    return std::move(constraint_);
  }

 private:
  bool at_end() {
    at_ = std::min(text_.find_first_not_of(whitespace, at_), text_.size());
    return at_ == text_.size();
  }
  bool sees(std::string_view any) { return !at_end() && any.find(text_[at_]) != npos; }

  std::string replaced(std::size_t begin, std::size_t end, std::string_view with) const {
    return std::string(text_).replace(begin, end - begin, with);
  }

  std::string_view take_word() {
    const std::size_t begin = at_;
    while (at_ < text_.size() && is_in_feature(text_[at_])) ++at_;
    return text_.substr(begin, at_ - begin);
  }

  std::vector<Operand> sequence(std::size_t depth) {
    if (depth > max_constraint_depth) {
      throw SyntaxError{at_ - 1,
                        fmt::format("parentheses nest at most {} deep", max_constraint_depth)};
    }
    std::vector<Operand> items{operand(depth)};
    while (sees("&,|")) {
      const std::size_t operator_at = at_++;
      if (at_end() || sees("&,|)]")) {
        throw SyntaxError{operator_at,
                          fmt::format("a feature must follow '{}'", text_[operator_at]),
                          replaced(operator_at, operator_at + 1, "")};
      }
      items.push_back(operand(depth));
      items.back().operator_at = operator_at;
      items.back().term.after_or = text_[operator_at] == '|';
    }
    if (!at_end() && !sees(")]")) throw missing_operator(items.back());
    return items;
  }

  SyntaxError missing_operator(const Operand& before) const {
    if (text_[at_] == '[' && before.end == at_) {
      const std::size_t end = std::min(text_.find(']', at_), text_.size() - 1) + 1;
      if (const auto names = expand_hosts(text_.substr(before.begin, end - before.begin))) {
        if (names->size() > max_counts) return {at_, "features have no ranges"};
        return {at_, "features have no ranges",
                replaced(before.begin, end, fmt::format("({})", fmt::join(*names, "|")))};
      }
    }
    return {at_, "'&' or '|' must come before this", replaced(before.end, at_, "&")};
  }

  Operand operand(std::size_t depth) {
    if (sees("!"))
      throw SyntaxError{at_, "features cannot be negated. Leave nodes out with --exclude"};
    if (sees("&,|*")) {
      throw SyntaxError{at_, "a feature must come before this", replaced(at_, at_ + 1, "")};
    }
    Operand item{.begin = at_};
    if (sees("([")) {
      group(item, depth);
    } else {
      item.term.text = take_word();
      if (item.term.text.empty()) throw SyntaxError{at_, "a feature is missing here"};
    }
    item.star = item.end = at_;
    if (sees("*")) read_count(item);
    return item;
  }

  void read_count(Operand& item) {
    if (item.is_bracket) throw SyntaxError{at_, "brackets take no count. Write (a|b)*2"};
    ++at_;
    at_end();
    const std::size_t begin = at_;
    item.count = parse_number<std::uint32_t>(take_word()).value_or(0);
    item.end = at_;
    if (item.count == 0 || item.count > max_hosts) {
      throw SyntaxError{begin,
                        fmt::format("a number of nodes, from 1 to {}, must follow '*'", max_hosts)};
    }
  }

  void group(Operand& item, std::size_t depth) {
    item.is_bracket = text_[at_++] == '[';
    if (item.is_bracket && depth > 0) {
      throw SyntaxError{item.begin, "brackets cannot stand inside brackets or parentheses"};
    }
    const std::vector<Operand> items = sequence(depth + 1);
    const std::string_view closer = item.is_bracket ? "]" : ")";
    if (!sees(closer)) {
      throw SyntaxError{item.begin, fmt::format("this '{}' is never closed", text_[item.begin]),
                        replaced(at_, std::min(at_ + 1, text_.size()), closer)};
    }
    ++at_;
    if (item.is_bracket) {
      add_bracket(items, item.begin);
      return;
    }

    if (const auto counted = std::ranges::find_if(items, &Operand::count); counted != items.end()) {
      throw SyntaxError{counted->star,
                        "a count cannot stand inside parentheses. Write a*2 or (a&b)*2"};
    }
    item.term = join(items, item.begin, at_);
  }

  void add_bracket(std::span<const Operand> items, std::size_t begin) {
    const auto joined = items.subspan(1);
    const auto first_or = std::ranges::find_if(joined, &Operand::after_or);
    if (std::ranges::any_of(items, &Operand::count)) {
      if (first_or != joined.end()) {
        throw SyntaxError{first_or->operator_at, "counts in brackets are joined by '&'",
                          replaced(first_or->operator_at, first_or->operator_at + 1, "&")};
      }
      for (const Operand& item : items) add_count(item);
      return;
    }
    if (const auto both = std::ranges::find_if_not(joined, &Operand::after_or);
        both != joined.end()) {
      if (first_or != joined.end()) {
        throw SyntaxError{both->operator_at,
                          "inside [a|b], '&' needs parentheses, as in [(a&b)|c]"};
      }
      throw SyntaxError{both->operator_at, "brackets hold a choice, [a|b], or counts, [a*2&b*4]",
                        replaced(begin, at_, text_.substr(begin + 1, at_ - begin - 2))};
    }
    alternatives_ *= items.size();
    if (alternatives_ > max_alternatives) {
      throw SyntaxError{
          begin, fmt::format("brackets offer at most {} alternatives in all", max_alternatives)};
    }
    std::vector<Term>& choice = constraint_.choices.emplace_back();
    for (const Operand& item : items) choice.push_back(item.term);
  }

  void add_count(const Operand& item) {
    if (item.count == 0) {
      throw SyntaxError{item.end, "in brackets with counts, every term needs one",
                        replaced(item.end, item.end, "*1")};
    }
    if (constraint_.counts.size() == max_counts) {
      throw SyntaxError{item.star, fmt::format("a constraint has at most {} counts", max_counts)};
    }
    constraint_.counts.push_back({item.term, item.count});
  }

  Term join(std::span<const Operand> items, std::size_t begin, std::size_t end) const {
    Term term{std::string(text_.substr(begin, end - begin))};
    for (const Operand& item : items) term.parts.push_back(item.term);
    return term;
  }

  std::string_view text_;
  std::size_t at_ = 0;
  std::size_t alternatives_ = 1;
  Constraint constraint_;
};

tl::expected<Constraint, SyntaxError> try_parse(std::string_view text) {
  try {
    return ConstraintParser(text).parse();
  } catch (const SyntaxError& error) {
    return tl::unexpected(error);
  }
}

// A long text is shown only around the caret.
std::string point_at(std::string_view text, std::size_t at) {
  constexpr std::size_t context = 60;
  const std::size_t begin = at - std::min(at, context);
  std::string shown(text.substr(begin, at - begin + context));
  std::ranges::replace_if(shown, [](unsigned char c) { return std::iscntrl(c); }, ' ');
  const auto begins_character = [](unsigned char c) { return (c & 0xc0U) != 0x80U; };  // In UTF-8.
  const auto column = std::ranges::count_if(text.substr(begin, at - begin), begins_character);
  return fmt::format("  {}\n  {:>{}}", shown, '^', column + 1);
}

}  // namespace

Result<Constraint> parse_constraint(std::string_view text) {
  if (text.size() > max_constraint_length) {
    return fail("a constraint has at most {} characters, and this has {}", max_constraint_length,
                text.size());
  }
  return try_parse(text).map_error([&](const SyntaxError& error) {
    const bool can_suggest = error.meant && !error.meant->empty() && try_parse(*error.meant);
    return Error{fmt::format("{}\n{}{}", error.what, point_at(text, error.at),
                             can_suggest ? "\nDid you mean " + quote(*error.meant) + "?" : "")};
  });
}

std::vector<std::string> format_conditions(const Constraint& constraint) {
  std::vector<std::string> conditions;
  conditions.reserve(constraint.every.size());
  for (const Term& term : constraint.every) conditions.push_back(term.text);
  for (const std::vector<Term>& choice : constraint.choices) {
    std::string text;
    for (const Term& term : choice) text += (text.empty() ? "[" : "|") + term.text;
    conditions.push_back(text + "]");
  }
  for (const auto& [term, nodes] : constraint.counts) {
    conditions.push_back(fmt::format("{}*{}", term.text, nodes));
  }
  return conditions;
}

}  // namespace ramify::sched
