#pragma once

#include "launcher/controller/sql_connection.h"

// The tables of the queue's database, and the migration from their earlier formats.
namespace ramify::controller {

// Raise this, and migrate older files, whenever an older Ramify could misread tables or records.
inline constexpr int format_version = 3;

// Returns the file's format, or 0 if it is new. Throws if it is damaged, newer or someone else's.
int check_format(SqlConnection& sql);

// Makes a file of that format ready to be written. The migration is one transaction, so a file is
// either left in its old format or wholly in the new one.
Status migrate(SqlConnection& sql, int version);

}  // namespace ramify::controller
