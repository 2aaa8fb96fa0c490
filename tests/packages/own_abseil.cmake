# Gives a project abseil's targets before it asks for mvcckit, and makes another search an error.
find_package(absl CONFIG REQUIRED)
set(CMAKE_DISABLE_FIND_PACKAGE_absl TRUE)
