// Score Ki-67 in every image of the project. Use Run, not Run for project.

// Options of `ki67qp score`, such as ['--region', 'Tumor bed'].
def options = []

def ki67qp = new GroovyClassLoader(getClass().classLoader).parseClass(new File('@LIBRARY@'))
ki67qp.newInstance(project: getProject(), current: getCurrentImageData(), log: this.&println)
    .scoreProject(options)
