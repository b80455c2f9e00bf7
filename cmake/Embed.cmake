# Writes a C++ source that holds text files, so that the programs find them from any directory.
# Run as a script with ROOT, FILES (paths relative to ROOT, separated by commas) and OUTPUT.
string(REPLACE "," ";" FILES "${FILES}")
set(entries "")
foreach(path IN LISTS FILES)
  file(READ ${ROOT}/${path} text)
  string(APPEND entries "    {\"${path}\", R\"embedded(${text})embedded\"sv},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"sim/support/shipped.hpp\"
std::span<const ringcast::ShippedFile> ringcast::shipped_files() {
  using namespace std::string_view_literals;
  static constexpr ShippedFile kFiles[] = {
${entries}  };
  return kFiles;
}
")
