// Score Ki-67 inside the selected annotations or TMA cores.

// Options of `ki67qp score`, such as ['--method', 'ptm-net', '--nuclei', 'all'].
def options = []

def ki67qp = new GroovyClassLoader(getClass().classLoader).parseClass(new File('@LIBRARY@'))
ki67qp.newInstance(project: getProject(), current: getCurrentImageData(), log: this.&println)
    .scoreSelection(options)
