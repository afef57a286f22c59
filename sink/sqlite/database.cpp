#include "sink/sqlite/database.h"

#include <algorithm>

#include "trace/text.h"

namespace stepscope::sink {

Statement::Statement(sqlite3* connection, std::string_view sql) {
  sqlite3_stmt* prepared = nullptr;
  const int result =
      sqlite3_prepare_v2(connection, sql.data(), static_cast<int>(sql.size()), &prepared, nullptr);
  statement_.reset(prepared);
  if (result != SQLITE_OK) throw DatabaseError(result, sqlite3_errmsg(connection));
}

void Statement::bind(int index, std::string_view text) {
  // A null pointer would bind NULL rather than empty text.
  sqlite3_bind_text64(raw(), index, text.empty() ? "" : text.data(), text.size(), SQLITE_TRANSIENT,
                      SQLITE_UTF8);
}

std::string_view Statement::text(int column) const {
  const auto* letters = reinterpret_cast<const char*>(sqlite3_column_text(raw(), column));
  if (letters == nullptr) return {};
  return {letters, static_cast<std::size_t>(sqlite3_column_bytes(raw(), column))};
}

void Statement::fail(int result) const {
  const std::string message = sqlite3_errmsg(sqlite3_db_handle(raw()));
  sqlite3_reset(raw());
  throw DatabaseError(result, message);
}

Database::Database(const std::string& path, int flags) {
  sqlite3* opened = nullptr;
  const int result = sqlite3_open_v2(path.c_str(), &opened, flags | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(opened);
  if (result != SQLITE_OK) throw DatabaseError(result, sqlite3_errstr(result));
}

void Database::execute(const std::string& sql) const {
  const int result = sqlite3_exec(raw(), sql.c_str(), nullptr, nullptr, nullptr);
  if (result != SQLITE_OK) throw DatabaseError(result, sqlite3_errmsg(raw()));
}

std::int64_t Database::number(std::string_view sql) const {
  Statement row = prepare(sql);
  return row.next() ? row.integer(0) : 0;
}

std::vector<std::string> Database::columns(std::string_view table) const {
  // Each file is asked this dozens of times, and pragma_table_info() costs several times as much.
  const std::unique_ptr<char, void (*)(void*)> sql(
      sqlite3_mprintf("SELECT * FROM \"%w\"", std::string(table).c_str()), sqlite3_free);
  if (!sql) throw std::bad_alloc();
  std::vector<std::string> names;
  try {
    const Statement all = prepare(sql.get());
    for (int column = 0; column < sqlite3_column_count(all.raw()); ++column)
      if (const char* name = sqlite3_column_name(all.raw(), column)) names.emplace_back(name);
  } catch (const DatabaseError& error) {
    if (!std::string_view(error.what()).starts_with("no such table")) throw;
  }
  return names;
}

Statement Database::select(std::string_view table, const std::vector<std::string_view>& wanted,
                           std::string_view tail) const {
  std::string list;
  // Most tables have every column, and asking first would compile twice as much SQL. SQLite would take an
  // unknown name in double quotes for a string.
  for (const std::string_view column : wanted) list.append(list.empty() ? "[" : ", [").append(column) += ']';
  try {
    return prepare(sformat("SELECT {} FROM \"{}\" {}", list, table, tail));
  } catch (const DatabaseError& error) {
    if (!std::string_view(error.what()).starts_with("no such ")) throw;
  }
  const std::vector<std::string> present = columns(table);
  list.clear();
  for (const std::string_view column : wanted) {
    if (!list.empty()) list += ", ";
    list += sformat("{}\"{}\"", std::ranges::count(present, column) > 0 ? "" : "NULL AS ", column);
  }
  if (present.empty()) return prepare(sformat("SELECT {} WHERE 0", list));
  return prepare(sformat("SELECT {} FROM \"{}\" {}", list, table, tail));
}

std::string placeholders(std::size_t count) {
  std::string marks = "(?";
  for (std::size_t i = 1; i < count; ++i) marks += ", ?";
  return marks + ')';
}

}  // namespace stepscope::sink
