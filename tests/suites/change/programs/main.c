/* The subject's code is apart from this, so that it can be a library. */
int run(const char *scene);

int main(int argc, char **argv) {
    return run(argc > 1 ? argv[1] : "");
}
