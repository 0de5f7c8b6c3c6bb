# What `cmake --install` installs, and the Debian package that `cpack` makes of it.
include(GNUInstallDirs)
set(here ${CMAKE_CURRENT_LIST_DIR})

add_custom_command(OUTPUT zipperd.1.gz
  COMMAND ${here}/manual.sh $<TARGET_FILE:zipperd> > zipperd.1
  COMMAND gzip --best --no-name --force zipperd.1
  DEPENDS zipperd ${here}/manual.sh
  VERBATIM)
add_custom_target(manual ALL DEPENDS zipperd.1.gz)

install(TARGETS zipperd)
install(FILES ${CMAKE_BINARY_DIR}/zipperd.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${here}/completion.bash RENAME zipperd
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
# Not LIBDIR, which may be lib64 or name the architecture.
install(FILES deploy/zipperd.service DESTINATION lib/systemd/system)
# Not /etc, where a second install would overwrite the edited one.
install(FILES deploy/zipperd.conf deploy/prometheus/alerts.yml deploy/grafana/dashboard.json
  DESTINATION ${CMAKE_INSTALL_DATADIR}/zipperd)
install(FILES README.md README.zh-CN.md TYPE DOC)
install(DIRECTORY docs schemas deploy TYPE DOC PATTERN package EXCLUDE)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The zipperd developers" CACHE STRING "The package's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "zipper tables (SCD type 2) from a binlog in Kafka")
set(CPACK_PACKAGE_DESCRIPTION
  "zipperd reads Debezium, Canal, Maxwell, GoldenGate or DMS events, and keeps
every version of every row in Avro or Parquet files for Spark, Trino or Hive
to query.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "adduser, init-system-helpers, tzdata")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${here}/postinst ${here}/prerm ${here}/postrm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
