/* `init --sample` gives a config that zipperd takes, or says why not. */
#include "fuzzing.h"

#include "zipperd/base/file.h"
#include "zipperd/define/define.h"

void fuzz(zd_slice input)
{
    ZD_SCOPED(zd_fd_close) int fd = file_of(input);
    ZD_SCOPED(zd_buf_free) zd_buf draft = {0};
    zd_error err;
    if (zd_config_from_sample("input", fd, quiet_console(), &draft, &err))
        zd_config_free(config_of(zd_buf_text(&draft)));
    else
        check_message(err.text);
}
