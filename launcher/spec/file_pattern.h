#pragma once

#include <map>
#include <string>
#include <string_view>

namespace ramify::spec {

using PatternFields = std::map<char, std::string>;

// Replaces each "%j" or "%4j" whose letter is a field, and "%%". A width pads a number with zeros.
std::string expand_pattern(std::string_view pattern, const PatternFields& fields);
// The same, where the result is a pattern whose other fields are yet to be filled in.
std::string expand_some_fields(std::string_view pattern, PatternFields fields);
// The pattern that stands for exactly this text.
std::string escape_pattern(std::string_view text);
// Such a file is opened on each rank's own host.
bool differs_by_rank(std::string_view pattern);

}  // namespace ramify::spec
