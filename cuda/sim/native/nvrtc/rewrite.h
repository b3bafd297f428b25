// Turns the three keywords that no macro can express into C++. It works on preprocessed text, so kernels
// made by macros are found too, and it keeps every line where it was, so messages point at the source.
#pragma once

#include <cctype>
#include <string>
#include <vector>

namespace sim {

class Rewriter {
 public:
  explicit Rewriter(const std::string &source) {
    for (size_t at = 0; at < source.size();) {
      const size_t start = skip_space(source, at), end = token_end(source, start);
      tokens_.push_back({source.substr(at, start - at), source.substr(start, end - start), {}});
      at = end;
    }
  }

  std::string rewrite() {
    int depth = 0;
    for (size_t i = 0; i < tokens_.size(); i++) {
      const std::string word = text(i);
      depth += (word == "{") - (word == "}");
      if (word == "__global__") {
        rewrite_kernel(i);
      } else if (word == "__shared__") {
        rewrite_shared(i, depth > 0);
      }
    }
    std::string out;
    for (const Token &token : tokens_) {
      out += token.before + token.text + token.after;
    }
    return out;
  }

 private:
  struct Token {
    std::string before;  // space, line markers and pragmas
    std::string text;
    std::string after;
  };

  static bool is_word(char c) { return isalnum(static_cast<unsigned char>(c)) || c == '_'; }

  static size_t skip_space(const std::string &source, size_t at) {
    while (at < source.size() && (isspace(static_cast<unsigned char>(source[at])) || source[at] == '#')) {
      at = source[at] == '#' ? std::min(source.find('\n', at), source.size()) : at + 1;
    }
    return at;
  }

  static size_t token_end(const std::string &source, size_t start) {
    const char first = source[start];
    size_t at = start + 1;
    if (first == '"' || first == '\'') {
      while (at < source.size() && source[at] != first) {
        at += source[at] == '\\' ? 2 : 1;
      }
      at++;
    } else if (is_word(first)) {
      const bool number = isdigit(static_cast<unsigned char>(first));
      while (at < source.size() && (is_word(source[at]) || (number && source[at] == '\''))) {
        at++;
      }
    }
    return std::min(at, source.size());
  }

  // Past either end it is a semicolon, which stops every search.
  std::string text(size_t i) const { return i < tokens_.size() ? tokens_[i].text : ";"; }

  bool is_any(size_t i, const char *marks) const {
    return text(i).size() == 1 && text(i).find_first_of(marks) == 0;
  }

  size_t statement_start(size_t i) const {
    while (!is_any(i - 1, ";{}")) {
      i--;
    }
    return i;
  }

  // The index of the bracket that closes the one at i.
  size_t closing(size_t i) const {
    for (int depth = 0; i + 1 < tokens_.size(); i++) {
      depth += is_any(i, "([{") - is_any(i, ")]}");
      if (depth == 0) {
        break;
      }
    }
    return i;
  }

  bool is_attribute(size_t i) const { return text(i) == "__attribute__" || text(i) == "alignas"; }

  // Exports the function, and follows its body with the description that the driver looks for.
  void rewrite_kernel(size_t keyword) {
    tokens_[keyword].text = "__attribute__((visibility(\"default\")))";
    std::string name, bounds = "()";
    size_t i = statement_start(keyword);
    for (; !is_any(i, ";{"); i++) {
      if (text(i + 1) != "(") {
        continue;
      }
      const size_t end = closing(i + 1);
      if (text(i) == "__launch_bounds__") {
        tokens_[i].text = bounds = "";
        while (++i <= end) {
          bounds += (tokens_[i].before.empty() ? "" : " ") + text(i);
          tokens_[i].text = "";
        }
      } else if (!is_attribute(i)) {
        name = text(i);
      }
      i = end;
    }
    if (text(i) == "{") {
      tokens_[closing(i)].after +=
          " extern \"C\" __attribute__((visibility(\"default\"))) const sim::Kernel " +
          ("sim_kernel_" + name) + " = sim::Entry<" + name + ">::describe" + bounds + ";";
    }
  }

  // The names that the declaration from start declares. end is left at its semicolon.
  std::vector<std::string> declarators(size_t start, size_t &end) const {
    std::vector<std::string> names(1);
    int angles = 0;
    for (end = start; text(end) != ";"; end++) {
      angles += (text(end) == "<") - (text(end) == ">");
      if (is_any(end, "([{")) {
        end = closing(end);
      } else if (text(end) == "," && angles <= 0) {
        names.emplace_back();
      } else if (is_word(text(end)[0]) && !is_attribute(end)) {
        names.back() = text(end);
      }
    }
    return names;
  }

  // Makes the declaration a struct's member, to learn its type and alignment, and binds each name to memory
  // that the driver hands out.
  void rewrite_shared(size_t keyword, bool nested) {
    const size_t start = statement_start(keyword);
    size_t end;
    const std::vector<std::string> names = declarators(start, end);
    if (end >= tokens_.size()) {
      return;
    }
    bool dynamic = false;
    for (size_t i = start; i < end; i++) {
      dynamic |= text(i) == "extern";
      if (i == keyword || text(i) == "extern" || text(i) == "static") {
        tokens_[i].text = "";
      }
    }
    const std::string owner = "sim_shared_" + std::to_string(keyword);
    // An array of unknown size may not be a struct's only member.
    tokens_[start].before += "struct " + owner + " { char sim_first; ";
    std::string &after = tokens_[end].after;
    after += " };";
    if (!dynamic && !nested) {
      after += " static_assert(false, \"declare static shared memory inside a function\");";
    }
    for (size_t i = 0; i < names.size(); i++) {
      const std::string member = owner + "::" + names[i], type = "decltype(" + member + ")";
      after += " auto &" + names[i] + " = ";
      after += dynamic ? "sim::dynamic_shared<" + type + ">();"
                       : "sim::static_shared<" + type + ", " + owner + ", " + std::to_string(i) +
                             ">(__alignof__(" + member + "));";
    }
  }

  std::vector<Token> tokens_;
};

}  // namespace sim
