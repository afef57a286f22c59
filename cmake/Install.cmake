# What `cmake --install` and the wheel hold. The command looks for the library in ../lib from itself, so an
# installed copy can be moved, and the folder is `lib` even where the custom is `lib64`.

if(SKBUILD)
  # pip puts these two at the top of the environment. The Python package is added by pyproject.toml.
  set(bin ${SKBUILD_SCRIPTS_DIR})
  set(prefix ${SKBUILD_DATA_DIR})
else()
  set(bin bin)
  set(prefix .)
  # As deep below the prefix as pip would put it, which is how it finds the command.
  install(DIRECTORY python/stepscope DESTINATION lib/python3/site-packages PATTERN __pycache__ EXCLUDE)
endif()

if(STEPSCOPE_PORTABLE)
  target_link_options(stepscope PRIVATE -static-libstdc++ -static-libgcc)
endif()
if(STEPSCOPE_PORTABLE AND NOT STEPSCOPE_TESTS)
  # scripts/check-packages and scripts/gpu-bundle need stand-ins of the same architecture and glibc.
  foreach(tool replay replay/counters simgpu)
    add_subdirectory(tests/${tool} EXCLUDE_FROM_ALL)
  endforeach()
endif()

install(TARGETS stepscope DESTINATION ${bin})
if(TARGET injection)
  install(TARGETS injection DESTINATION ${prefix}/lib)
endif()
install(DIRECTORY deploy/ DESTINATION ${prefix}/share/stepscope OPTIONAL)
install(DIRECTORY docs/ DESTINATION ${prefix}/share/doc/stepscope/docs OPTIONAL)
install(FILES README.md LICENSE THIRD_PARTY.md DESTINATION ${prefix}/share/doc/stepscope OPTIONAL)
