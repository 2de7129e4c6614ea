#include "landlock/walls.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/process.h"
#include "landlock/keeper.h"

static int hear_keeper(const struct walls *walls, struct keeper_news *news)
{
	if (packet_receive(walls->keeper_fd, news, sizeof(*news), NULL, ERROR_IGNORED) > 0)
		return news->error.text[0] ? -1 : 0;
	*news = (struct keeper_news){ .status = -1 };
	return error_set(&news->error, 0, "the jail's keeper was killed");
}

int walls_create(struct pool *pool, struct walls *walls, struct sandbox *sandbox,
		 const struct spec *spec, const struct walls_options *options,
		 const struct call *call, int cgroup_fd, struct error *err)
{
	int channel[2], link[2];
	if (packet_pair(channel, err) < 0)
		return error_in_step(err, "channel");
	sandbox->channel_fd = channel[0];
	AUTO_CLOSE int monitor_fd = channel[1];
	if (packet_pair(link, err) < 0)
		return error_in_step(err, "channel");
	walls->keeper_fd = link[0];

	/* The keeper is a copy of this process, and must never run one of its signal handlers. */
	sigset_t all, before;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	const pid_t pid = fork();
	if (pid == 0)
		_exit(keeper_main(spec, options, call,
				  (struct keeper_fds){ link[1], monitor_fd, cgroup_fd }));
	const int code = errno;
	sigprocmask(SIG_SETMASK, &before, NULL);
	close(link[1]);
	if (pid < 0)
		return error_set(err, code, "cannot start the jail's keeper");

	struct keeper_news news;
	if (hear_keeper(walls, &news) < 0) {
		process_reap(pid);
		*err = news.error;
		return -1;
	}
	sandbox->pid = pid;
	walls->has_copy = places_need_copy(spec, options);
	walls->private_dir = pool_strndup(pool, news.path, sizeof(news.path));
	return 0;
}

int walls_release(const struct sandbox *sandbox, struct error *err)
{
	if (channel_send_go(sandbox->channel_fd, NULL, err) < 0)
		return error_in_step(err, "channel");
	if (fcntl(sandbox->channel_fd, F_SETFL, O_NONBLOCK) < 0)
		return error_set(err, errno, "cannot set up the channel");
	return 0;
}

int walls_destroy(struct walls *walls, struct sandbox *sandbox)
{
	if (!sandbox->pid)
		return -1;
	/* Each of the two kills the job when its line closes, so the loss of one does no harm. */
	shutdown(walls->keeper_fd, SHUT_WR);
	shutdown(sandbox->channel_fd, SHUT_WR);
	struct keeper_news news;
	if (hear_keeper(walls, &news) < 0)
		walls->error = news.error;
	if (news.status < 0)
		error_add_fix(&walls->error, "what the job left is in %s", walls->private_dir);
	snprintf(walls->dropped, sizeof(walls->dropped), "%.255s", news.path);
	process_reap(sandbox->pid);
	sandbox->pid = 0;
	fd_close(&walls->keeper_fd);
	return news.status;
}

void walls_close(struct walls *walls, struct sandbox *sandbox)
{
	/* A keeper that was killed removes nothing, and the caller must hear of that. */
	struct pollfd keeper = { .fd = walls->keeper_fd, .events = POLLIN };
	if (walls->has_copy || !process_may_leave_orphans() || poll(&keeper, 1, 0) != 0)
		walls_destroy(walls, sandbox);
	sandbox->pid = 0;
	fd_close(&walls->keeper_fd);
}
