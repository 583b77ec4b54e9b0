#pragma once

#include <map>
#include <string>
#include <string_view>

// File name patterns in Slurm's style, such as "out-%j-%t".
namespace ramify::spec {

using PatternFields = std::map<char, std::string>;

// Replaces each "%j" or "%4j" whose letter is a field, and "%%". A width pads a number with zeros.
std::string expand_pattern(std::string_view pattern, const PatternFields& fields);
// Replaces these fields only. The result is still a pattern, with the other fields left in it.
std::string expand_some_fields(std::string_view pattern, PatternFields fields);
// The pattern that stands for exactly this text.
std::string escape_pattern(std::string_view text);
// Whether it names a file for each rank or host. Such a file is opened on the rank's own host.
bool differs_by_rank(std::string_view pattern);

}  // namespace ramify::spec
