/*
 * Linked into all that has counters, so that a process writes them when pgduel asks, and not only
 * when it ends. pgduel removes the process's file in ROLL, sends SIGVTALRM, which no version of
 * PostgreSQL uses or resets, and waits for the file to come back.
 */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void __gcov_dump(void);
void __gcov_reset(void);

/* The server and each of its modules have a copy of all this, and the requests go down the chain. */
static struct sigaction earlier;

static void sign_in(void)
{
	char path[4096];

	snprintf(path, sizeof path, "%s/%ld", ROLL, (long) getpid());
	close(open(path, O_CREAT | O_WRONLY, 0600));
}

static void on_request(int signal)
{
	int error = errno;

	__gcov_dump();
	__gcov_reset();
	if (earlier.sa_handler == SIG_DFL || earlier.sa_handler == SIG_IGN)
		sign_in();
	else
		earlier.sa_handler(signal);
	errno = error;
}

/* The parent's counts are the parent's to write. */
static void in_child(void)
{
	__gcov_reset();
	sign_in();
}

/* The counts are about to be written anyway, which must not be interrupted. */
static void at_exit(void)
{
	sigset_t requests;

	sigemptyset(&requests);
	sigaddset(&requests, SIGVTALRM);
	sigprocmask(SIG_BLOCK, &requests, NULL);
}

__attribute__((constructor)) static void begin(void)
{
	struct sigaction action = {.sa_handler = on_request, .sa_flags = SA_RESTART};

	sigfillset(&action.sa_mask);
	sigaction(SIGVTALRM, &action, &earlier);
	pthread_atfork(NULL, NULL, in_child);
	atexit(at_exit);
	sign_in();
}
