// Count the open image again, with your corrections. It must have been scored.

// Options of `ki67qp rescore`, such as ['--nuclei', 'all'].
def options = []

def ki67qp = new GroovyClassLoader(getClass().classLoader).parseClass(new File('@LIBRARY@'))
ki67qp.newInstance(project: getProject(), current: getCurrentImageData(), log: this.&println)
    .rescore(options)
