mod cross;
