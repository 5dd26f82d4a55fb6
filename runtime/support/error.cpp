#include <kiln/error.h>

#include <fmt/format.h>

#include <utility>

namespace kiln {
namespace {

std::string compose(const SourceLine& where, const std::string& message, const std::string& help,
                    const std::vector<std::string>& notes) {
  std::string text = where.line > 0 ? fmt::format("{}:{}: ", where.file, where.line) : "";
  text += "error: " + message;
  for (const std::string& note : notes) text += "\n  note: " + note;
  if (!help.empty()) text += "\n  help: " + help;
  return text;
}

}  // namespace

Error::Error(SourceLine where, const std::string& message, const std::string& help,
             const std::vector<std::string>& notes)
    : std::runtime_error(compose(where, message, help, notes)), where_(std::move(where)) {}

InternalError::InternalError(const std::string& message)
    : Error("internal error: " + message + "\n  help: this is a fault in Kiln; please report it with the program") {}

}  // namespace kiln
