#pragma once

// Slurm's host list syntax, such as "n[08-10],login".

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace ramify {

inline constexpr std::size_t max_host_name_length = 255;

// Such as "fd00::3", "fe80::3%eth0" or "ada@fd00::3". No other name of a host holds a colon.
bool is_ipv6_address(std::string_view name);

// Splits a list at the commas and spaces that are outside brackets.
std::vector<std::string_view> split_host_list(std::string_view list);

// "n[08-10],login" becomes n08, n09, n10, login. Order and repeats are kept.
Result<std::vector<std::string>> expand_hosts(std::string_view list);

// The inverse of expand_hosts: consecutive numbers become ranges, and the order is kept.
std::string fold_hosts(std::span<const std::string> hosts);

}  // namespace ramify
